import ij.IJ;
import ij.ImagePlus;
import ij.measure.Calibration;

/** Prints what ImageJ makes of a file: sizes, calibration, a label, and one pixel of each plane. */
public class Describe {
    public static void main(String[] arguments) {
        ImagePlus image = IJ.openImage(arguments[0]);
        Calibration steps = image.getCalibration();
        System.out.println(image.getNChannels() + " " + image.getNSlices() + " " + image.getNFrames());
        System.out.println(steps.pixelWidth + " " + steps.pixelHeight + " " + steps.pixelDepth + " " + steps.frameInterval);
        System.out.println(steps.getUnit() + "|" + steps.getTimeUnit() + "|" + image.getStack().getSliceLabel(1));
        for (int t = 1; t <= image.getNFrames(); t++)
            for (int z = 1; z <= image.getNSlices(); z++)
                for (int c = 1; c <= image.getNChannels(); c++)
                    System.out.println(image.getStack().getProcessor(image.getStackIndex(c, z, t)).getf(5, 3));
    }
}
