class FilterModule:
    def filters(self):
        return {"same": lambda value: value}
