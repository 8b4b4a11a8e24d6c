"""The context layer: a BiGRU and a TextCNN in parallel."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aspectgraph.models.masks import reverse_sequences


class BiGru(nn.Module):
    """g_t = [forward GRU state; backward GRU state].

    Each direction resets its state every `segment_length` tokens, counted from its own end of
    the review. The segments run as one batch, which is several times faster on a CPU.
    """

    def __init__(self, width: int, segment_length: int) -> None:
        super().__init__()
        self.segment_length = segment_length
        self.forward_rnn = nn.GRU(width, width // 2, batch_first=True)
        self.backward_rnn = nn.GRU(width, width // 2, batch_first=True)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        reversed_output = self._run_segments(self.backward_rnn, reverse_sequences(states, mask))
        backward_output = reverse_sequences(reversed_output, mask)
        return torch.cat([self._run_segments(self.forward_rnn, states), backward_output], -1)

    def _run_segments(self, gru: nn.GRU, states: Tensor) -> Tensor:
        batch_size, token_count, width = states.shape
        # Slicing stays dynamic in an ONNX trace, where min() would become a constant.
        segment_length = states[:, : self.segment_length].shape[1]
        padded_states = F.pad(states, (0, 0, 0, -token_count % segment_length))
        output, _ = gru(padded_states.reshape(-1, segment_length, width))
        return output.reshape(batch_size, -1, gru.hidden_size)[:, :token_count]


class TextCnn(nn.Module):
    """c_t = [ReLU(conv_k(x)_t) for each kernel size k], without pooling over time."""

    def __init__(self, width: int, kernel_sizes: list[int]) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv1d(width, width // len(kernel_sizes), kernel_size, padding=kernel_size // 2)
            for kernel_size in kernel_sizes
        )

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        channels = (states * mask[..., None]).transpose(1, 2)  # (batch, width, tokens)
        token_count = mask.shape[1]
        features = [convolution(channels)[..., :token_count] for convolution in self.convolutions]
        return torch.cat(features, 1).relu().transpose(1, 2)


class ContextLayer(nn.Module):
    """h_t = LayerNorm(x_t + BiGRU(x)_t + TextCNN(x)_t)."""

    def __init__(self, width: int, kernel_sizes: list[int], gru_segment_length: int) -> None:
        super().__init__()
        self.gru = BiGru(width, gru_segment_length)
        self.cnn = TextCnn(width, kernel_sizes)
        self.norm = nn.LayerNorm(width)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return self.norm(states + self.gru(states, mask) + self.cnn(states, mask))
