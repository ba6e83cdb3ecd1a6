import runpy
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent

# No Box2D has wheels for Python 3.14. This one builds there, given SWIG and a C++ compiler.
BOX2D_FROM_SOURCE = "box2d-py>=2.3.8,<3; python_version >= '3.14'"
EXTRAS = {
    "mujoco": ["gymnasium[mujoco]", "mujoco>=3.2,<5"],
    "box2d": ["box2d>=2.3.10,<3; python_version < '3.14'", BOX2D_FROM_SOURCE, "pygame-ce>=2.5,<3"],
    "video": ["imageio-ffmpeg>=0.6,<1", "pygame-ce>=2.5,<3"],
    "atari": ["ale-py>=0.12.1,<1", "opencv-python-headless>=4.10.0.84,<6"],  # ale-py ships the ROMs, and is GPL-2.0.
    "envpool": ["envpool>=1.2.5,<2"],
    "minari": ["minari>=0.5.3,<1", "pillow>=10"],
    "onnx": ["tf2onnx>=1.17,<2", "onnxruntime>=1.20,<2"],
    "tflite": ["ai-edge-litert>=2.1,<3"],
    "cluster": ["ray[default]"],  # Ray's dashboard, which takes the jobs of `ray job submit`.
    "gpu": ["tensorflow[and-cuda]"],
}
EXTRAS["dev"] = [
    *(need for name, extra in EXTRAS.items() for need in extra if name != "gpu" and need != BOX2D_FROM_SOURCE),
    "build>=1.2,<2",
    "hypothesis>=6.100,<7",
    "import-linter>=2.18,<3",
    "ipykernel>=6.29,<8",
    "mlflow-skinny>=3,<4",
    "mypy>=1.13,<3",
    "nbclient>=0.10,<1",
    "optuna>=4,<6",
    "pandas>=2.2,<4",
    "pytest>=8,<10",
    "pytest-xdist>=3.6,<4",
    "ruff>=0.8,<1",
    "setuptools>=77",
    "types-PyYAML>=6,<7",
]

setup(
    name="graphrl",
    version=runpy.run_path(str(HERE / "graphrl" / "core" / "version.py"))["__version__"],
    description="Reinforcement learning on static TensorFlow graphs that repeats a run bit for bit",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11",
    packages=[*find_packages(include=["graphrl", "graphrl.*"]), "graphrl.configs"],
    package_dir={"graphrl.configs": "configs"},
    package_data={"graphrl": ["py.typed"], "graphrl.configs": ["**/*.yaml"]},
    include_package_data=False,
    install_requires=[
        "cloudpickle>=3,<4",
        "filelock>=3.13,<5",
        "gymnasium>=1.1,<2",
        "h5py>=3.11,<4",
        "matplotlib>=3.9,<4",
        "numpy>=2.0,<3",
        "psutil>=5.9,<8",
        "pyyaml>=6.0.1,<7",
        "ray>=2.55,<3",
        "scipy>=1.13,<2",
        "tensorboard>=2.20,<2.23",
        "tensorflow>=2.20,<2.23",
        "tqdm>=4.66,<5",
    ],
    extras_require=EXTRAS,
    entry_points={"console_scripts": ["graphrl = graphrl.cli:main"]},
)
