"""A small ONNX model that turns texts into vectors. Only this module needs the `meaning` extra."""

import os
from collections.abc import Sequence

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from memoryd.model.errors import CannotStart

_MOST_TOKENS = 256
_SCALE = 127


class Embedder:
    """For sentence-transformers models: the mean of the tokens' vectors, kept as signed bytes."""

    def __init__(self, model: str) -> None:
        """`model` is a folder, or a name at the model hub."""
        self.name = model
        try:
            self._tokenizer = Tokenizer.from_file(_find(model, "tokenizer.json"))
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1  # It must leave the other cores to requests.
            options.enable_cpu_mem_arena = False
            path = _find(model, "onnx/model.onnx", "model.onnx")
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # noqa: BLE001  These libraries have no common base.
            cause = str(error).partition("\n")[0]
            raise CannotStart(f"search.model: cannot load {model}: {cause}") from None
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS)

    def embed(self, text: str) -> bytes:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        wanted = {each.name: inputs[each.name] for each in self._session.get_inputs()}
        vector = self._session.run(None, wanted)[0][0].mean(axis=0)
        return bytes(
            np.rint(vector * _SCALE / (np.abs(vector).max() or 1)).astype(np.int8).tobytes()
        )

    def nearest(self, query: bytes, vectors: Sequence[bytes], most: int) -> list[tuple[int, float]]:
        """The places of the closest vectors, each with its cosine."""
        if not vectors:
            return []
        asked = np.frombuffer(query, np.int8).astype(np.float32)
        known = (
            np.frombuffer(b"".join(vectors), np.int8).reshape(len(vectors), -1).astype(np.float32)
        )
        cosines = known @ asked / (np.linalg.norm(known, axis=1) * np.linalg.norm(asked) + 1e-9)
        return [(int(place), float(cosines[place])) for place in np.argsort(-cosines)[:most]]


def _find(model: str, *names: str) -> str:
    if os.path.isdir(folder := os.path.expanduser(model)):
        paths = [os.path.join(folder, name) for name in names]
        return next(filter(os.path.exists, paths), paths[-1])
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model, names[0])
    return cached if isinstance(cached, str) else hf_hub_download(model, names[0])
