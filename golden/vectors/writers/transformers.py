"""The vectors of transformers' own quantizers, and of bitsandbytes, whose config it writes."""

import torch

from writers.vector import BLOCK, COLS, ROWS, random_linear, save


def bitsandbytes() -> None:
    import bitsandbytes as bnb
    import transformers

    # Blocks of 64 cross the rows of the last two.
    for folder, cols, kind, nested in (
        ("nf4/plain", COLS, "nf4", False),
        ("nf4-nested/two-levels", 9 * COLS, "nf4", True),
        ("nf4/across-rows", 40, "nf4", False),
        ("nf4-nested/odd-rows", 33, "nf4", True),
    ):
        torch.manual_seed(0)
        weight = (torch.randn(ROWS, cols) * (torch.rand(ROWS, 1) + 0.1)).bfloat16()
        module = bnb.nn.Linear4bit(cols, ROWS, False, compress_statistics=nested, quant_type=kind)
        module.weight = bnb.nn.Params4bit(
            weight, False, blocksize=64, compress_statistics=nested, quant_type=kind, module=module
        ).to("cpu")
        tensors = module.state_dict()
        state = module.weight.quant_state
        state.dtype = torch.float32
        expected = bnb.functional.dequantize_4bit(module.weight.data, state)
        config = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type=kind, bnb_4bit_use_double_quant=nested
        )
        save(f"bitsandbytes-{folder}", config.to_dict(), tensors, expected, "bitsandbytes")


def transformers_vectors() -> None:
    import transformers
    from transformers.integrations.finegrained_fp8 import FP8Linear
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors
    from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

    settings = transformers.FineGrainedFP8Config(weight_block_size=tuple(BLOCK))
    model = torch.nn.ModuleDict({"linear": FP8Linear(COLS, ROWS, block_size=tuple(BLOCK))})
    FineGrainedFP8HfQuantizer(settings, pre_quantized=False).create_quantized_param(
        model, random_linear(torch.float32).weight.data, "linear.weight", torch.device("cpu")
    )
    stored = model["linear"].state_dict()
    expected = stored["weight"].float() * torch.kron(stored["weight_scale_inv"], torch.ones(BLOCK))
    note = "The library quantized. Its kernel needs a GPU, so torch multiplied codes by scales."
    save("fp8-block/16x32", settings.to_dict(), stored, expected, "transformers", note)

    blocks = torch.randint(256, (1, ROWS, COLS // 32, 16), dtype=torch.uint8)
    scales = torch.randint(110, 135, blocks.shape[:-1], dtype=torch.uint8)
    expected = convert_moe_packed_tensors(blocks, scales)[0].T
    config = transformers.Mxfp4Config().to_dict()
    note = "The library's quantizer needs a GPU, so the bytes are random. The library read them."
    save(
        "gpt-oss-mxfp4/one-expert",
        config,
        {"blocks": blocks[0], "scales": scales[0]},
        expected,
        "transformers",
        note,
    )
