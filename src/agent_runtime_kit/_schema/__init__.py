"""Typed answers: a schema that the vendors accept on the way out, the original on the way back."""

from .contract import OutputContract, contract_for
from .encode import encode_answer, sample_answer
from .problems import InvalidAnswer

__all__ = ["InvalidAnswer", "OutputContract", "contract_for", "encode_answer", "sample_answer"]
