from glmmkit.numerics import jit


def test_the_cache_key_follows_every_imported_module(tmp_path, monkeypatch):
    package = tmp_path / "glmmkit" / "parts"
    package.mkdir(parents=True)
    sources = {
        "__init__": "",
        "top": "from glmmkit.parts import first, second\n"
        "from glmmkit.parts.third import (\n    f,\n)\n",
        "first": "",
        "second": "from glmmkit.parts.deep import g\n",
        "third": "",
        "deep": "",
        "unrelated": "",
    }
    for name, source in sources.items():
        (package / f"{name}.py").write_text(source)
    monkeypatch.setattr(jit, "_PACKAGE_PARENT", tmp_path)

    def key():
        jit.source_hash.cache_clear()
        return jit.source_hash("glmmkit.parts.top")

    for name in ("first", "second", "third", "deep", "unrelated"):
        before = key()
        (package / f"{name}.py").write_text(sources[name] + "# edited\n")
        assert (key() == before) == (name == "unrelated"), name
    jit.source_hash.cache_clear()
