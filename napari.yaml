name: napari-noise2vst
display_name: Noise2VST
categories: ["Image Processing"]
contributions:
  commands:
    - id: napari-noise2vst.dock
      title: Denoise with Noise2VST
      python_name: napari_noise2vst.gui.dock:DenoiseDock
    - id: napari-noise2vst.sample
      title: Open the noisy sample stack
      python_name: napari_noise2vst.gui.layers.demo:sample_layers
    - id: napari-noise2vst.write
      title: Save as calibrated TIFF
      python_name: napari_noise2vst.gui.layers.exporting:write_layers
  widgets:
    - command: napari-noise2vst.dock
      display_name: Denoise
  menus:
    napari/layers/filter:
      - command: napari-noise2vst.dock
  sample_data:
    - command: napari-noise2vst.sample
      key: cells
      display_name: Noisy cells (3 channels)
  writers:
    - command: napari-noise2vst.write
      display_name: Calibrated TIFF for Fiji
      layer_types: ["image+"]
      filename_extensions: [".tif", ".tiff", ".ome.tif", ".ome.tiff"]
