"""The record that `afleet secret list` prints."""

from typing import Literal, TypedDict

SecretState = Literal["ok", "pending", "replace"]


class SecretSummary(TypedDict):
    name: str
    machines: list[str]  # with `overlays`, the scope
    overlays: list[str]
    readers: list[str]  # the machines that can decrypt the secret now
    state: SecretState
    internal: bool  # whether it is a fleet key, which only afleet changes
