def mean_over_time(stack, settings, channels):
    raise NotImplementedError
