name: patchcodec
display_name: patchcodec
contributions:
  commands:
    - id: patchcodec.get_reader
      python_name: patchcodec.napari:get_reader
      title: Open a .pca file
  readers:
    - command: patchcodec.get_reader
      filename_patterns: ["*.pca"]
      accepts_directories: false
