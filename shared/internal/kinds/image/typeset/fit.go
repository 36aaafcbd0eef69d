package typeset

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sort"
	"strings"
	"unicode"

	"github.com/go-text/typesetting/segmenter"
)

// room is how many lines the text may have. It always gets one.
func (t Text) room() int {
	room := cmp.Or(t.MaxLines, math.MaxInt)
	if t.Height > 0 {
		const rounding = 0.01
		room = min(room, max(1, int((float32(t.Height)+rounding)/t.leading())))
	}
	return room
}

// layOut gives a text's lines, and lowers its Size if it has had to shrink.
func layOut(ctx context.Context, fonts *fallback, text *Text) (lines []line, err error) {
	all := paragraphs(text.Content)
	if err := fonts.check(slices.Concat(all...)); err != nil {
		return nil, err
	}
	if text.MinSize > 0 {
		text.Size -= sort.Search(text.Size-text.MinSize, func(less int) bool {
			smaller := *text
			smaller.Size -= less
			return ctx.Err() != nil || fits(all, fonts, smaller)
		})
	}
	for i, paragraph := range all {
		own, room := wrap(paragraph, fonts, *text), text.room()-len(lines)
		if len(own) > room || len(own) == room && i < len(all)-1 {
			return append(lines, cutOff(paragraph[:own[room-1].end()], room, fonts, *text)...), nil
		}
		lines = append(lines, own...)
	}
	return lines, nil
}

// fits reports whether all of a text is within its box, with no word split.
func fits(all [][]rune, fonts *fallback, text Text) bool {
	count := 0
	for _, paragraph := range all {
		mayEnd := map[int]bool{len(paragraph): true}
		for _, piece := range pieces(paragraph) {
			mayEnd[piece.Offset] = true
		}
		lines := wrap(paragraph, fonts, text)
		if count += len(lines); slices.ContainsFunc(lines, func(l line) bool { return !mayEnd[l.end()] || l.length() > float32(text.Width)+1 }) {
			return false
		}
	}
	return count <= text.room() && (text.Height == 0 || text.leading() <= float32(text.Height))
}

// cutOff gives as much of a paragraph as fits that many lines with an ellipsis after it.
func cutOff(paragraph []rune, room int, fonts *fallback, text Text) []line {
	var cutter segmenter.Segmenter
	cutter.Init(paragraph)
	ends := []int{0}
	for next := cutter.GraphemeIterator(); next.Next(); {
		ends = append(ends, next.Grapheme().Offset+len(next.Grapheme().Text))
	}
	upTo := func(i int) []line {
		kept := strings.TrimRightFunc(string(paragraph[:ends[i]]), func(char rune) bool { return unicode.IsSpace(char) || char == wordJoiner })
		return wrap([]rune(kept+string(wordJoiner)+"…"), fonts, text)
	}
	tooLong := sort.Search(len(ends), func(i int) bool { return len(upTo(i)) > room })
	lines := upTo(max(tooLong-1, 0))
	return lines[max(len(lines)-room, 0):]
}
