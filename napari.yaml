name: napari-noise2vst
display_name: Noise2VST
categories: ["Image Processing"]
contributions:
  commands:
    - id: napari-noise2vst.dock
      title: Denoise with Noise2VST
      python_name: napari_noise2vst.gui.dock:DenoiseDock
    - id: napari-noise2vst.measure
      title: Measure regions with Noise2VST
      python_name: napari_noise2vst.gui.measure.dock:MeasureDock
    - id: napari-noise2vst.sample
      title: Open the noisy sample stack
      python_name: napari_noise2vst.gui.layers.demo:sample_layers
    - id: napari-noise2vst.export
      title: Export calibrated TIFF for Fiji…
      python_name: napari_noise2vst.gui.export_menu:export_selected
    - id: napari-noise2vst.read
      title: Open a microscope's file
      python_name: napari_noise2vst.gui.layers.reading:reader_for
  widgets:
    - command: napari-noise2vst.dock
      display_name: Denoise
    - command: napari-noise2vst.measure
      display_name: Measure
  menus:
    napari/layers/filter:
      - command: napari-noise2vst.dock
    napari/layers/measure:
      - command: napari-noise2vst.measure
    napari/file/io_utilities:
      - command: napari-noise2vst.export
  sample_data:
    - command: napari-noise2vst.sample
      key: cells
      display_name: Noisy cells (3 channels)
  readers:
    - command: napari-noise2vst.read
      filename_patterns:
        ["*.nd2", "*.czi", "*.lif", "*.oib", "*.oif", "*.dv", "*.mrc", "*.mrcs", "*.h5", "*.hdf5", "*.nwb"]
      accepts_directories: false
