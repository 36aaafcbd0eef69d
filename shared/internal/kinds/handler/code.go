package handler

import "strings"

// IsCode says whether text may be an error's code, which names a key in Redis and a group on the dashboard.
func IsCode(text string) bool {
	return text != "" && len(text) <= 64 && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
}
