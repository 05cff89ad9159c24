"""Observes every variant of a model type once, and keeps the results on disk."""

from __future__ import annotations

import json
import shutil
import warnings
from pathlib import Path

import transformers
from harness import Json

from .classes import model_classes
from .observe import observe
from .variants import Variant, Variants


def observed(variant: Variant, model_type: str, folder: Path, earlier: Json) -> Json:
    """The observation of `variant`: an earlier one, if that was made from the same config."""
    seen: Json = earlier.get(variant.name, {})
    if seen.get("config") == variant.config and seen.keys() & {"stores", "refused"}:
        return seen
    model_folder = folder / variant.name
    shutil.rmtree(model_folder, ignore_errors=True)
    model_folder.mkdir(parents=True)
    (model_folder / "config.json").write_text(json.dumps(variant.config, indent=2))
    class_name = model_classes().get(model_type, "")
    return {"config": variant.config} | observe(model_folder, class_name, variant.resave)


def observe_variants(model_type: str, folder: Path, earlier: Json) -> Json:
    try:
        variants = Variants(model_type)
    except Exception as error:  # as in observe()
        return {"defaults": {"refused": f"{type(error).__name__}: {error}"}}
    for sizes in variants.resizings():
        saved = observed(variants.saved(sizes), model_type, folder, earlier)
        earlier["saved"] = saved
        if "layers" in saved:
            break
    return {"saved": saved} | {
        variant.name: observed(variant, model_type, folder, earlier)
        for variant in variants.others(sizes)
    }


def quieten() -> None:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)


def record_files(folder: Path, files: list[Path]) -> None:
    """As record(), for config files, which become the variants in one folder."""
    quieten()
    path = folder / "observed.json"
    earlier = json.loads(path.read_text()) if path.exists() else {}
    observations = {}
    for file in files:
        name = file.parent.name if file.name == "config.json" else file.stem
        variant = Variant(name, json.loads(file.read_text()))
        observations[name] = observed(variant, variant.config["model_type"], folder, earlier)
    path.write_text(json.dumps(observations))


def record(store: Path, model_types: list[str]) -> None:
    """Writes STORE/TYPE/observed.json, and a model folder STORE/TYPE/VARIANT for each entry."""
    quieten()
    for model_type in model_types or model_classes():
        path = store / model_type / "observed.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        earlier = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(observe_variants(model_type, path.parent, earlier)))
