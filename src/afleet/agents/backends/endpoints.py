"""Resolve the model of an `openai` agent against the endpoints in inventory/fleet.yaml."""

from collections.abc import Mapping

from afleet.pack.errors import AfleetError
lazy from afleet.repo.settings_types import EndpointSettings


def resolve_endpoint(endpoints: Mapping[str, EndpointSettings], model: str) -> tuple[EndpointSettings, str]:
    """Return the endpoint and the model name for `model`, which has the form `[ENDPOINT/]MODEL`."""
    endpoint_name, _, model_name = model.partition("/")
    if endpoint_name not in endpoints:
        if not endpoints:
            raise AfleetError("inventory/fleet.yaml names no endpoint. Add one under `agents: endpoints:`.")
        if len(endpoints) > 1:
            raise AfleetError(f"Give the model as ENDPOINT/MODEL. The endpoints are {', '.join(endpoints)}.")
        endpoint_name = next(iter(endpoints))
        model_name = model
    endpoint = endpoints[endpoint_name]
    model_name = model_name or endpoint.get("model") or ""
    if not model_name:
        raise AfleetError(
            f'No model is named for "{endpoint_name}". Give --model, or `model:` in inventory/fleet.yaml.'
        )
    return endpoint, model_name
