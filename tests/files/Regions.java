import ij.IJ;
import ij.ImagePlus;
import ij.gui.*;
import ij.io.RoiEncoder;
import ij.process.ImageStatistics;
import java.util.Random;

/** Draws ROIs of every kind, saves them, and prints each one's pixels, area and mean. */
public class Regions {
    public static void main(String[] arguments) throws Exception {
        ImagePlus image = IJ.openImage(arguments[0]);
        Random random = new Random(1);
        for (int number = 0; number < 64; number++) {
            int x = random.nextInt(100) - 5, y = random.nextInt(100) - 5;
            int width = 8 + random.nextInt(30), height = 8 + random.nextInt(30);
            float[] xs = new float[7], ys = new float[7];
            for (int n = 0; n < 7; n++) {
                float part = number % 8 == 3 ? random.nextFloat() : 0;
                xs[n] = x + random.nextInt(40) + part;
                ys[n] = y + random.nextInt(40) + part;
            }
            Roi roi = switch (number % 8) {
                case 0 -> new Roi(x, y, width, height);
                case 1 -> new OvalRoi(x, y, width, height);
                case 2 -> new PolygonRoi(xs, ys, Roi.POLYGON);
                case 3 -> new PolygonRoi(xs, ys, Roi.FREEROI);
                case 4 -> new EllipseRoi(x, y, x + width, y + height, 0.6);
                case 5 -> new RotatedRectRoi(x, y, x + width, y + height, 9);
                case 6 -> new Roi(x, y, width, height, 8);
                default -> new ShapeRoi(new Roi(x, y, width, height)).xor(new ShapeRoi(new Roi(x + 2, y + 2, 4, 3)));
            };
            String path = String.format("%s/%02d.roi", arguments[1], number);
            RoiEncoder.save(roi, path);
            image.setRoi(ij.io.RoiDecoder.open(path));
            ImageStatistics found = image.getStatistics();
            System.out.println(found.pixelCount + " " + found.area + " " + found.mean);
        }
    }
}
