"""A Hugging Face encoder on the CPU. It needs the ``text`` extra."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from flipbound.data.options import Embedding
from flipbound.errors import InputError, listing, quoted

BATCH = 32


@lru_cache(maxsize=1)
def load_encoder(embedding: Embedding) -> Callable[[Sequence[str]], np.ndarray]:
    try:
        import torch
        import transformers
    except ImportError:
        raise InputError("--encoder needs PyTorch and transformers. In a clone, run: pip install '.[text]'") from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(embedding.encoder, trust_remote_code=False)
        model, loaded = transformers.AutoModel.from_pretrained(
            embedding.encoder,
            trust_remote_code=False,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot load the encoder {quoted(embedding.encoder)} ({str(error).splitlines()[0]}). Give the name of "
            "a Hugging Face model, or a folder, with safetensors weights."
        ) from None
    if missing := sorted(key for key in loaded["missing_keys"] if "pooler" not in key):
        raise InputError(
            f"The encoder {quoted(embedding.encoder)} lacks the weights {listing(missing)}, which would be random. "
            "Give a complete model."
        )
    tokenizer.padding_side = "right"  # so that a text's first token is at position 0, whatever else is in its batch
    untrained = any("pooler" in key for key in loaded["missing_keys"])
    if embedding.pooling == "pooler" and (untrained or getattr(model, "pooler", None) is None):
        raise InputError(f"{quoted(embedding.encoder)} has no trained pooled output. Pass --pooling mean or cls.")
    longest = min(embedding.max_tokens, tokenizer.model_max_length)

    def batch(texts: Sequence[str]) -> np.ndarray:
        tokens = tokenizer(list(texts), padding=True, truncation=True, max_length=longest, return_tensors="pt")
        with torch.inference_mode():
            output = model(**tokens)
        if embedding.pooling != "mean":
            return (output.pooler_output if embedding.pooling == "pooler" else output.last_hidden_state[:, 0]).numpy()
        sums = (output.last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1)
        return torch.nn.functional.normalize(sums).numpy()

    return lambda texts: np.vstack([batch(texts[i : i + BATCH]) for i in range(0, len(texts), BATCH)])
