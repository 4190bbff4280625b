import { update } from "../model.js";

/** An answer that a tab keeps fresh: {value, error}, and `refresh`, which asks if one is due. */
export function fetching(ask, seconds) {
  let due = 0,
    turn = 0;
  const answer = {
    async refresh(isForced = false) {
      if (!isForced && Date.now() < due) return;
      const mine = ++turn;
      due = Infinity;
      const got = await ask().then(
        (value) => ({ value, error: null }),
        (error) => ({ error }),
      );
      if (mine !== turn) return;
      due = Date.now() + seconds * 1000;
      Object.assign(answer, got);
      update();
    },
  };
  return answer;
}
