"""The keys that a JSON Schema allows, as pins and as a reference."""

from tests.surface.markdown import one_line


class Shapes:
    """`definitions` is what each `$ref` of the schemas leads to, by its last word."""

    def __init__(self, definitions):
        self.definitions = definitions

    def choices(self, schema):
        """Each plain schema that a value may meet, with its name if it has one."""
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            yield from ((inner or name, each) for inner, each in self.choices(self.definitions[name]))
        elif union := schema.get("anyOf") or schema.get("oneOf"):
            for each in union:
                yield from self.choices(each)
        else:
            yield None, schema

    def pins(self, place, schema, *, is_input=False, above=()):
        """A list's entries are `[]`, and a map's values `*`. An input also pins what it requires."""
        for name, each in self.choices(schema):
            if name and name in above:
                continue
            keys = each.get("properties", {})
            yield place, [f"{key}: {self._kinds(value)}" for key, value in keys.items()]
            yield place, [f"may be {value}" for value in each.get("enum", ())]
            if is_input:
                yield place, [f"requires {', '.join(sorted(each.get('required', ()))) or 'nothing'}"] * bool(keys)
            below = [*((f".{key}", value) for key, value in keys.items()), *self._contents(each)]
            for step, value in below:
                yield from self.pins(place + step, value, is_input=is_input, above=(*above, name))

    def _kinds(self, schema):
        return " or ".join(sorted({each.get("type", "any") for _, each in self.choices(schema)}))

    @staticmethod
    def _contents(schema):
        for step, word in (("[]", "items"), (".*", "additionalProperties")):
            if isinstance(schema.get(word), dict):
                yield step, schema[word]
        yield from (("[]", each) for each in schema.get("prefixItems", ()))

    def words(self, schema, link):
        """A type, for a reader. `link` is given the name of each object that has keys of its own."""
        return " or ".join(dict.fromkeys(self._word(name, each, link) for name, each in self.choices(schema)))

    def _word(self, name, schema, link):
        if name and "properties" in schema:
            return link(name)
        if values := schema.get("enum") or ([schema["const"]] if "const" in schema else ()):
            return " or ".join(f"`{value}`" for value in values)
        inner = " or ".join(dict.fromkeys(self.words(each, link) for _, each in self._contents(schema)))
        kind = schema.get("type", "any")
        if inner in ("", "any"):
            return {"array": "list"}.get(kind, kind)
        return f"{'list' if kind == 'array' else 'map'} of " + (f"({inner})" if " or " in inner else inner)


class Glossary:
    """Describes each object once, however many others hold it."""

    def __init__(self, shapes):
        self.shapes, self.named = shapes, []

    def words(self, schema):
        return self.shapes.words(schema, self._link)

    def _link(self, name):
        if self.title(name) not in map(self.title, self.named):  # FastAPI may give a model in and out a name each.
            self.named.append(name)
        return f"[{self.title(name)}](#{self.title(name).lower().replace(' ', '-')}-object)"

    def title(self, name):
        """Two models of one name come with their module's path."""
        *path, last = name.removesuffix("-Input").removesuffix("-Output").split("__")
        return " ".join([*path[1:], last]).replace("_", " ").strip()

    def keys(self, schema):
        """On one line."""
        listed = (f"`{key}` {self.words(value)}" for key, value in schema["properties"].items())
        return "; ".join(listed) + "."

    def objects(self, describe=None):
        for name in self.named:  # It grows on the way.
            schema = self.shapes.definitions[name]
            yield f"### {self.title(name)} object"
            yield one_line(schema.get("description")) if describe else ""
            yield (describe or self.keys)(schema)
