"""Export and run a quantized model, which needs ExecuTorch's quantized kernels to be loaded."""

# isort: off
# This import has to work alone: loading the runtime first would hide a broken search path.
import executorch.kernels.quantized  # noqa: F401
# isort: on

import torch
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from executorch.exir import to_edge_transform_and_lower
from torchao.quantization.pt2e import quantize_pt2e

torch.manual_seed(1)
sample = (torch.rand(3, 12),)
network = torch.nn.Sequential(torch.nn.Linear(12, 5), torch.nn.ReLU()).eval()

quantizer = xnnpack_quantizer.XNNPACKQuantizer()
quantizer.set_global(xnnpack_quantizer.get_symmetric_quantization_config())
observed = quantize_pt2e.prepare_pt2e(torch.export.export(network, sample).module(), quantizer)
observed(*sample)
quantized = quantize_pt2e.convert_pt2e(observed)

# With no delegate, quantize and dequantize stay in the graph and need their out variants.
program = to_edge_transform_and_lower(torch.export.export(quantized, sample)).to_executorch()

from executorch.runtime import Runtime  # noqa: E402

(result,) = Runtime.get().load_program(program.buffer).load_method("forward").execute(sample)
torch.testing.assert_close(result, quantized(*sample))
print("exported and ran")
