"""What a look may do with a step that reaches outside: only what is said to change nothing."""

from typing import Literal

from sp.context import Context
from sp.errors import PipelineError

Effect = Literal["calculates", "changes"]


def may_act(ctx: Context, effect: Effect | None, what: str, verb: str, instead: str) -> bool:
    """For `open`. A look that could only guess at the effect is refused."""
    if not ctx.is_look or effect == "calculates":
        return True
    if effect is None and not ctx.is_test:
        raise PipelineError(
            f'{ctx.name} does not say what its {what} does; give effect="calculates" to have it '
            f'{verb} here, or effect="changes" to get {instead}'
        )
    message = '%s is not %s without effect="calculates", so it gives %s'
    ctx.log.warning(message, ctx.name, verb, instead)
    return False
