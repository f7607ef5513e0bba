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
    for key in (
        schema["properties"]["segments"],
        schema["$defs"]["Metric"]["properties"]["covariates"],
    ):
        item = key.pop("items")
        key["anyOf"] = [{"type": key.pop("type"), "items": item}, item]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
