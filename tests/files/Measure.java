import ij.CompositeImage;
import ij.IJ;
import ij.ImagePlus;
import ij.measure.Calibration;
import ij.process.LUT;

/** Prints, one line a file, how ImageJ shows and measures it, and then its notes. */
public class Measure {
    public static void main(String[] arguments) {
        for (String path : arguments) {
            ImagePlus image = IJ.openImage(path);
            Calibration steps = image.getCalibration();
            StringBuilder line = new StringBuilder();
            line.append(steps.pixelWidth + " " + (steps.getUnit().isBlank() ? "pixel" : steps.getUnit()) + " " + steps.frameInterval + " " + steps.getTimeUnit());
            line.append(image.isComposite() ? " " + ((CompositeImage) image).getModeAsString() : " single");
            for (int c = 1; c <= image.getNChannels(); c++) {
                image.setC(c);
                LUT table = image.isComposite() ? ((CompositeImage) image).getChannelLut(c) : image.getProcessor().getLut();
                line.append(" " + steps.getCValue(image.getDisplayRangeMin()) + ".." + steps.getCValue(image.getDisplayRangeMax()));
                line.append(" " + Integer.toHexString(table.getRGB(0)) + ">" + Integer.toHexString(table.getRGB(255)));
            }
            image.setC(1);
            String notes = String.valueOf(image.getInfoProperty()).replace("\n", "\t");
            System.out.println(line + "|" + image.getStatistics().mean + "|" + notes);
        }
    }
}
