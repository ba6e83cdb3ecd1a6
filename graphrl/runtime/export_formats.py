"""The export formats. Each is written from a started model, and can be run from its files to check it."""

from __future__ import annotations

import json
import logging
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from graphrl.core.backend import stderr_only_on_failure, tf
from graphrl.core.errors import import_extra
from graphrl.core.specs import Arrays, input_name
from graphrl.runtime import devices
from graphrl.runtime.model import Model
from graphrl.runtime.serving import Signatures
from graphrl.store import files

DESCRIPTION = "graphrl.json"
SAVER_PREFIX = "model.ckpt"
ONNX_OPSET = 18


class Format(ABC):
    is_folder = True
    usage: str  # A line of Python that runs the export, given its `path` and `inputs`.

    def __init__(self, model: Model[Any], signatures: Signatures) -> None:
        self.model, self.signatures = model, signatures
        self.inputs = {input_name(name): tensor for name, tensor in signatures.inputs.items()}

    @classmethod  # noqa: B027
    def check_installed(cls) -> None:
        """Raise if the format needs an extra that is not installed."""

    @abstractmethod
    def write(self, path: Path, description: dict[str, Any]) -> None: ...

    @abstractmethod
    def run(self, path: Path, inputs: Arrays) -> Arrays:
        """Load and run an export. Inputs have their exported names, and outputs those of `Signatures.outputs`."""

    def _new_session(self) -> tf.Session:
        return tf.Session(graph=tf.Graph(), config=devices.session_config(self.model.settings, devices.CPU))


class SavedModel(Format):
    usage = 'tf.saved_model.load({path!r}).signatures["serving_default"]({inputs})["action"]'

    def write(self, path: Path, description: dict[str, Any]) -> None:
        with self.model.building():
            outputs = {"serving_default": self.signatures.default, "value": self.signatures.value}
            definitions = {
                name: tf.saved_model.predict_signature_def(self.inputs, out) for name, out in outputs.items() if out
            }
            builder = tf.saved_model.Builder(str(path))
            builder.add_meta_graph_and_variables(self.model.session, ["serve"], definitions, clear_devices=True)
            builder.save()
        files.write_json(path / DESCRIPTION, description)

    def run(self, path: Path, inputs: Arrays) -> Arrays:
        outputs: Arrays = {}
        with self._new_session() as session:
            for signature in tf.saved_model.load(session, ["serve"], str(path)).signature_def.values():
                feed_dict = {signature.inputs[name].name: value for name, value in inputs.items()}
                outputs |= session.run({name: info.name for name, info in signature.outputs.items()}, feed_dict)
        return {"next_state" if name == "state" else name: output for name, output in outputs.items()}


class Saver(Format):
    """A TF1 checkpoint with its meta graph. Each input and output is in a collection of its own name."""

    usage = 'tf.train.import_meta_graph("{path}/model.ckpt.meta").restore(session, "{path}/model.ckpt")'

    def write(self, path: Path, description: dict[str, Any]) -> None:
        path.mkdir()
        with self.model.building():
            for name, tensor in (self.inputs | self.signatures.outputs()).items():
                tf.add_to_collection(name, tensor)
            saver = tf.train.Saver(save_relative_paths=True)
            saver.save(self.model.session, str(path / SAVER_PREFIX), write_meta_graph=False)
            saver.export_meta_graph(str(path / f"{SAVER_PREFIX}.meta"), clear_devices=True)
        files.write_json(path / DESCRIPTION, description)

    def run(self, path: Path, inputs: Arrays) -> Arrays:
        with self._new_session() as session:
            tf.train.import_meta_graph(str(path / f"{SAVER_PREFIX}.meta")).restore(session, str(path / SAVER_PREFIX))
            feed_dict = {tf.get_collection(name)[0]: value for name, value in inputs.items()}
            return session.run({name: tf.get_collection(name)[0] for name in self.signatures.outputs()}, feed_dict)


class ONNX(Format):
    is_folder = False
    usage = 'onnxruntime.InferenceSession({path!r}).run(["action"], dict({inputs}))[0]'

    @classmethod
    def check_installed(cls) -> None:
        tf.Graph  # noqa: B018  # Loads TensorFlow quietly, before the converter does.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Otherwise ONNX Runtime sends telemetry.
        for module in ("tf2onnx", "onnxruntime"):
            import_extra(module, "onnx", "The format onnx")

    def write(self, path: Path, description: dict[str, Any]) -> None:
        import tf2onnx

        with self.model.building():
            outputs = {name: tf.identity(x, f"exported/{name}") for name, x in self.signatures.outputs().items()}
        graph, nodes = self.model.graph.as_graph_def(), [x.op.name for x in outputs.values()]
        graph = tf.graph_util.convert_variables_to_constants(self.model.session, graph, nodes)
        names = {x.name: name for name, x in (self.inputs | outputs).items()}
        logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
        converted, _ = tf2onnx.convert.from_graph_def(
            graph, input_names=[x.name for x in self.inputs.values()], output_names=[x.name for x in outputs.values()],
            tensors_to_rename=names, opset=ONNX_OPSET,
        )  # fmt: skip
        converted.metadata_props.add(key=DESCRIPTION, value=json.dumps(description))
        path.write_bytes(converted.SerializeToString())

    def run(self, path: Path, inputs: Arrays) -> Arrays:
        import onnxruntime

        session, names = onnxruntime.InferenceSession(path), list(self.signatures.outputs())
        return dict(zip(names, session.run(names, inputs), strict=True))


class TFLite(Format):
    is_folder = False
    usage = 'ai_edge_litert.interpreter.Interpreter({path!r}).get_signature_runner()({inputs})["action"]'

    @classmethod
    def check_installed(cls) -> None:
        import_extra("ai_edge_litert.interpreter", "tflite", "The format tflite")

    def write(self, path: Path, description: dict[str, Any]) -> None:
        from ai_edge_litert.tools import flatbuffer_utils

        source = path.with_name("saved_model")
        SavedModel(self.model, Signatures(self.signatures.inputs, self.signatures.outputs(), {})).write(source, {})
        with stderr_only_on_failure():
            content = tf.compat.v2.lite.TFLiteConverter.from_saved_model(str(source)).convert()
        converted = flatbuffer_utils.convert_bytearray_to_object(content)
        converted.description = json.dumps(description)
        path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(converted))

    def run(self, path: Path, inputs: Arrays) -> Arrays:
        from ai_edge_litert.interpreter import Interpreter

        with stderr_only_on_failure():
            return Interpreter(str(path)).get_signature_runner()(**inputs)


FORMATS: dict[str, type[Format]] = {"savedmodel": SavedModel, "saver": Saver, "onnx": ONNX, "tflite": TFLite}
