// Requests to the console's server. The token goes in a header, and lasts as long as the tab.

const TOKEN = `sp-token ${location.pathname}`;

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** A header holds only ASCII, and so does every real token. */
export const keepToken = (token) =>
  sessionStorage.setItem(TOKEN, token.trim().replace(/[^ -~]/g, "?"));

/** From `#token=…`, which a browser sends nowhere. It then leaves the address bar. */
export function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  const given = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname);
  keepToken(decoded(given));
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export async function ask(path, query = {}, method = "GET") {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const headers = { "Sp-Console": "1" };
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  const signal = AbortSignal.timeout(15_000);
  const response = await fetch(`api/${path}?${new URLSearchParams(given)}`, {
    method,
    headers,
    signal,
  }).catch(() => {
    throw new Refused(0, "the process does not answer");
  });
  const body = await response.json().catch(() => null);
  if (!response.ok || !body)
    throw new Refused(response.status, body?.error ?? `the answer was ${response.status}`);
  return body;
}
