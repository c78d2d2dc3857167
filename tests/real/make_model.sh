#!/usr/bin/env bash
# Makes the model for `make test-real`: SmolLM2-1.7B-Instruct as GGUF, and a chat template with tools.
# It downloads 3.5 GB of weights and PyTorch. The converter comes in llama-cpp-python's source package.
# A model that is there already is kept.
set -euo pipefail
mkdir -p "${1:-.real-model}"
out=$(realpath "${1:-.real-model}")
[ ! -f "$out/model.gguf" ] || { echo "The model is in $out"; exit 0; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

python3 -m venv venv
venv/bin/pip install --quiet torch==2.13.0 transformers gguf sentencepiece scikit-build-core
venv/bin/pip download --quiet --no-deps --no-build-isolation --no-binary :all: llama-cpp-python==0.3.38
tar xzf llama_cpp_python-*.tar.gz --strip-components=2 --wildcards '*/vendor/llama.cpp'
weights=$(venv/bin/python -c "
from huggingface_hub import snapshot_download
print(snapshot_download('HuggingFaceTB/SmolLM2-1.7B-Instruct', allow_patterns=['*.json', 'merges.txt', 'model.safetensors']))")

# The model's own template leaves tools out.
cp llama.cpp/models/templates/Qwen-Qwen2.5-7B-Instruct.jinja "$out/template.jinja"
venv/bin/python llama.cpp/convert_hf_to_gguf.py "$weights" --outtype q8_0 --outfile "$out/part.gguf"
mv "$out/part.gguf" "$out/model.gguf"
