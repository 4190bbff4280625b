"""Which node a thread is in, from its stack, so that the engine need keep no note of it."""

import os
import sys
from types import FrameType

from sp.engine.core import Engine
from sp.engine.node import Edge, Node
from sp.pipeline import Operator

_ENGINE = os.path.dirname(__file__)


def node_at(frame: FrameType | None) -> Node[Operator] | None:
    while frame is not None:
        if frame.f_code.co_filename.startswith(_ENGINE):
            for found in map(frame.f_locals.get, ("node", "self", "edge")):
                if isinstance(found, Edge):
                    return found.consumers[0][0] if len(found.consumers) == 1 else found.source
                if isinstance(found, Node):
                    return found
        frame = frame.f_back
    return None


def busy_node(engine: Engine) -> str | None:
    nodes = map(node_at, sys._current_frames().values()) if engine.busy else ()
    return next((node.name for node in nodes if node and node.engine is engine), None)
