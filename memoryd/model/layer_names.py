"""The layers' names, apart from their rules so that a command can offer them and start fast."""

from typing import Literal, get_args

Layer = Literal["fact", "working", "scratch", "episode", "prediction"]
LAYER_NAMES: tuple[Layer, ...] = get_args(Layer)
