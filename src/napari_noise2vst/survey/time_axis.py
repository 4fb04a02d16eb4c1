from napari_noise2vst.image.stack import Stack


def with_time_recognised(stack: Stack) -> Stack:
    return stack
