package typeset

import (
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// Each case gives its characters from left to right, as FriBidi orders them.
func TestMixedDirectionsAreDrawnInUnicodesOrder(t *testing.T) {
	t.Parallel()
	fonts, err := NewLibrary("", SystemDirs()).Fonts().fallbackFor("DejaVu Sans", false)
	if err != nil {
		t.Skip("needs the DejaVu fonts: apt-get install fonts-dejavu-core")
	}
	for content, want := range map[string]string{
		"Sale خصم 50 ريد now": "Sale دير 50 مصخ now",
		"Sale خصم 50 now":     "Sale 50 مصخ now",
		"a אבג 1,250.5% דה b": "a הד 1,250.5% גבא b",
		"a אבג $20, b 30":     "a $20 גבא, b 30",
		"a ٥٠ אבג":            "a גבא ٥٠",
		"Sale خصم 50% now":    "Sale 50 مصخ% now",
		"a 50 אבג":            "a 50 גבא",
		"אבג 12 ab 3 דה":      "הד ab 3 12 גבא",
		"12 אבג!":             "!גבא 12",
	} {
		paragraph, got := []rune(content), []rune{}
		kit.Check(t, fonts.check(paragraph))
		for _, run := range wrap(paragraph, fonts, Text{Size: 20})[0].runs {
			for _, glyph := range run.Glyphs {
				got = append(got, paragraph[glyph.TextIndex()])
			}
		}
		if string(got) != want {
			t.Errorf("%q is drawn as %+q, want %+q", content, string(got), want)
		}
	}
}
