package picture

import "image"

// coding is how a format turns red, green and blue into YCbCr.
type coding struct {
	// red and blue are their shares of the luma.
	red, blue float32
	// videoRange has black at 16 and white at 235.
	videoRange bool
}

var (
	// jpegCoding is what image.YCbCr assumes.
	jpegCoding = coding{red: 0.299, blue: 0.114}
	webpCoding = coding{red: 0.299, blue: 0.114, videoRange: true}
)

// codingOf reads H.273's number for a matrix.
func codingOf(matrix int, fullRange bool) coding {
	const bt709, bt2020 = 1, 9
	switch matrix {
	case bt709:
		return coding{0.2126, 0.0722, !fullRange}
	case bt2020:
		return coding{0.2627, 0.0593, !fullRange}
	}
	return coding{jpegCoding.red, jpegCoding.blue, !fullRange}
}

// toJPEGs recodes a frame in place. Without it colours are washed out, or shifted.
func (c coding) toJPEGs(frame *image.YCbCr) {
	if c == jpegCoding {
		return
	}
	var black, lumaScale, chromaScale float32 = 0, 1, 1
	if c.videoRange {
		black, lumaScale, chromaScale = 16, 255.0/219, 255.0/224
	}
	// differences gives how far red, blue and JPEG's luma are from this coding's luma.
	differences := func(at int) (red, blue, luma float32) {
		red, blue = (float32(frame.Cr[at])-128)*chromaScale*2*(1-c.red), (float32(frame.Cb[at])-128)*chromaScale*2*(1-c.blue)
		green := -(c.red*red + c.blue*blue) / (1 - c.red - c.blue)
		return red, blue, jpegCoding.red*red + jpegCoding.blue*blue + (1-jpegCoding.red-jpegCoding.blue)*green
	}
	for y := frame.Rect.Min.Y; y < frame.Rect.Max.Y; y++ {
		for x := frame.Rect.Min.X; x < frame.Rect.Max.X; x++ {
			_, _, shift := differences(frame.COffset(x, y))
			luma := &frame.Y[frame.YOffset(x, y)]
			*luma = toByte((float32(*luma)-black)*lumaScale+shift, 255)
		}
	}
	for at := range frame.Cb {
		red, blue, luma := differences(at)
		frame.Cr[at], frame.Cb[at] = toByte((red-luma)/(2*(1-jpegCoding.red))+128, 255), toByte((blue-luma)/(2*(1-jpegCoding.blue))+128, 255)
	}
}
