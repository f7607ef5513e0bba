"""The JSON Schema that editors use to complete and check a spec."""

from typing import Any

from abtest.spec.models import Spec


def json_schema() -> dict[str, Any]:
    schema = Spec.model_json_schema()
    for model in (schema, *schema["$defs"].values()):
        # Any key may come from `extends`, or be left to the files that extend this one.
        model.pop("required", None)
        for key in model["properties"].values():
            key.pop("title", None)
            if key.get("default", "") is None:
                del key["default"]
            if "anyOf" in key:  # A key with no value is an error.
                choices = [choice for choice in key.pop("anyOf") if choice != {"type": "null"}]
                key |= choices[0] if len(choices) == 1 else {"anyOf": choices}
    del schema["properties"]["name"]["default"]
    for name, field in Spec.model_fields.items():  # pydantic omits one that its model repeats.
        schema["properties"][name]["description"] = field.description
    covariates = schema["$defs"]["Metric"]["properties"]["covariates"]
    item = covariates.pop("items")
    covariates["anyOf"] = [{"type": covariates.pop("type"), "items": item}, item]
    # These also take one name, or a list of them.
    for key in (
        *(schema["properties"][name] for name in ("metrics", "segments", "tags")),
        schema["$defs"]["Data"]["properties"]["exclude"],
    ):
        key["type"] = list(dict.fromkeys([key["type"], "array", "string"]))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
