site_name: lstmtrt_direct
site_description: Recurrent models from Keras, PyTorch and TensorFlow 1, straight into TensorRT
site_dir: build/site
use_directory_urls: false  # so that the site opens from a folder, with no server
hooks: [docs/site_hooks.py]
watch: [README.md, CONTRIBUTING.md, notebooks, lstmtrt_direct]

theme:
  name: material
  font: false
  palette: {primary: blue grey}
  features: [content.code.copy, navigation.footer, navigation.sections]
extra_css: [docs/site.css]

nav:
  - Start:
      - Overview: README.md
      - docs/tutorial.md
      - docs/models.md
      - docs/upgrading.md
  - Read a model:
      - docs/keras.md
      - docs/pytorch.md
      - docs/accelerate.md
      - docs/tensorflow.md
      - docs/loops.md
      - docs/decoding.md
  - Build and check:
      - docs/building.md
      - docs/kernels.md
      - docs/verifying.md
      - docs/migrating.md
      - docs/performance.md
  - Serve:
      - docs/streaming.md
      - docs/deploying.md
      - docs/triton.md
      - docs/machines.md
  - Notebooks:
      - Keras BiLSTM: notebooks/keras_bilstm.md
      - PyTorch CRNN: notebooks/torch_crnn.md
      - TensorFlow 1 seq2seq: notebooks/tf1_seq2seq.md
      - Forget-bias drift: notebooks/forget_bias_drift.md
  - Reference:
      - docs/api.md
      - docs/command.md
      - docs/supported.md
      - docs/file-format.md
      - docs/limits.md
  - Develop:
      - CONTRIBUTING.md
      - docs/architecture.md

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: true
            line_length: 88
            docstring_section_style: list
            docstring_options: {returns_multiple_items: false}
            members_order: source
            filters: ["!^_", "^__call__$"]
