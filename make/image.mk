IMG ?= rolecall:latest
BASE_IMG ?= rolecall-base:latest
CONTAINER_TOOL ?= $(firstword $(foreach tool,docker podman buildah,$(if $(shell command -v $(tool)),$(tool))) docker)
BUILD_FLAGS ?=

build_image = $(PYTHON) image/build.py $(CONTAINER_TOOL) build $(BUILD_FLAGS) \
	$(foreach name,BASE_IMAGE BUILD_IMAGE,$(if $($(name)),--build-arg=$(name)=$($(name))))

.PHONY: image base-image

image:
	$(build_image) --tag=$(IMG)

base-image:
	$(build_image) --target=base --tag=$(BASE_IMG)
