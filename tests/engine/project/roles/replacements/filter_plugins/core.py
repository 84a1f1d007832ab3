from jinja2 import pass_context


class FilterModule:
    def filters(self):
        # Compiled code passes this one an argument that the builtin filter does not get.
        return {"to_json": pass_context(lambda context, value: "own filter")}
