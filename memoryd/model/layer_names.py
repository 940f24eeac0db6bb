"""Apart from the layers' rules, so that a command can offer them and still start fast."""

from typing import Literal, get_args

Layer = Literal["fact", "working", "scratch", "episode", "prediction"]
LAYER_NAMES: tuple[Layer, ...] = get_args(Layer)
