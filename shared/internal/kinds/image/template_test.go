package image

import (
	"fmt"
	"image"
	"image/color"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestLongTextEndsInAnEllipsis(t *testing.T) {
	t.Parallel()
	kind := korean(t)
	for _, c := range []struct{ content, box, shown string }{
		{"한여름 음악회 오세요 여러분 모두", `,"width":220,"max_lines":2`, "한여름\n음악회…"},
		{"한여름 음악회 오세요 여러분 모두", `,"width":220,"height":149`, "한여름\n음악회…"},
		{"한여름 음악회입니다 오세요", `,"width":220,"max_lines":2`, "한여름\n음악회입…"},
		{"한여름 음악회\r\n", `,"width":220,"max_lines":2`, "한여름\n음악회"},
		{"one\ntwo\nthree", `,"max_lines":2`, "one\ntwo…"},
		{"one\n\nthree", `,"max_lines":2`, "one\n…"},
		{"one\ntwo", `,"height":1`, "one…"},
		{"Wide", `,"width":3,"max_lines":1`, "…"},
	} {
		wantSame(t, c.content+c.box, drawn(t, kind, text(c.content, c.box), nil), drawn(t, kind, text(c.shown, ""), nil))
	}
}

func TestTextShrinksNoFurtherThanItsBoxNeeds(t *testing.T) {
	t.Parallel()
	kind := korean(t)
	sized := func(content string, size int) *image.NRGBA {
		return drawn(t, kind, fmt.Sprintf(`{"text":%q,"size":%d}`, content, size), nil)
	}
	// A syllable is 0.94 of the size wide.
	for _, c := range []struct {
		content, box, shown string
		size                int
	}{
		{"가나", `,"width":200,"max_lines":1,"min_size":10`, "가나", 40},
		{"가나다라마바사아자차", `,"width":200,"max_lines":1,"min_size":10`, "가나다라마바사아자차", 21},
		{"가나다라마바사아자차", `,"width":200,"max_lines":3,"min_size":10`, "가나다라마바사아자차", 21},
		{"가나다라 마바사아", `,"width":130,"height":60,"min_size":10`, "가나다라\n마바사아", 24},
		{"가나다라마바사아자차", `,"width":200,"max_lines":1,"min_size":30`, "가나다라마바…", 30},
	} {
		wantSame(t, c.content+c.box, drawn(t, kind, text(c.content, c.box), nil), sized(c.shown, c.size))
	}
}

func TestAnyTextStaysInItsBox(t *testing.T) {
	t.Parallel()
	kind, random := korean(t), rand.New(rand.NewPCG(7, 8))
	words := strings.Split("(주)한빛상점|50%할인|초특가|Jazz|1+1|₩12,900|「가을」|\n|무료배송무료배송무료배송|!", "|")
	for range 60 {
		var content []string
		for range 1 + random.IntN(20) {
			content = append(content, words[random.IntN(len(words))])
		}
		box := image.Rect(50, 20, 130+random.IntN(200), 75+random.IntN(100))
		fields := fmt.Sprintf(`,"x":50,"y":20,"width":%d,"height":%d,"min_size":%d,"valign":"bottom"`, box.Dx(), box.Dy(), 8+random.IntN(33))
		if ink := inked(drawn(t, kind, text("가 "+strings.Join(content, " "), fields), nil)); ink.Empty() || !ink.In(box.Inset(-1)) {
			t.Errorf("%q%s: ink in %v", content, fields, ink)
		}
	}
}

func TestTextIsAlignedWithinItsHeight(t *testing.T) {
	t.Parallel()
	for valign, y := range map[string]int{"top": 0, "middle": 50, "bottom": 100} {
		wantSame(t, valign, drawn(t, bare, text("H", `,"height":150,"valign":"`+valign+`"`), nil), drawn(t, bare, text("H", fmt.Sprint(`,"y":`, y)), nil))
	}
}

func TestRectangleFillsItsBox(t *testing.T) {
	t.Parallel()
	made := drawn(t, bare, `{"rectangle":"#f00","opacity":0.5,"x":-10,"y":20,"width":60,"height":30}`, nil)
	if got := inked(made); got != image.Rect(0, 20, 50, 50) {
		t.Errorf("drawn in %v", got)
	}
	wantColor(t, made, 49, 49, color.NRGBA{255, 127, 127, 255})

	pill := drawn(t, bare, `{"rectangle":"black","x":10,"y":10,"width":200,"height":100,"radius":999}`, nil)
	for at, want := range map[image.Point]uint8{{22, 22}: 255, {197, 97}: 255, {27, 27}: 0, {192, 92}: 0, {110, 10}: 0, {110, 109}: 0, {110, 110}: 255} {
		wantColor(t, pill, at.X, at.Y, color.NRGBA{want, want, want, 255})
	}
}
