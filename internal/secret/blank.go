package secret

import "bytes"

// Longest returns the length of the longest text that would be masked.
func (s Set) Longest() int {
	if forms := s.forms(); len(forms) > 0 {
		return len(forms[0])
	}
	return 0
}

// Blank overwrites each secret in data with asterisks, so that offsets stay as they are.
// It reports whether there was any.
func (s Set) Blank(data []byte) (found bool) {
	for _, value := range s.forms() {
		for rest, value := data, []byte(value); ; {
			i := bytes.Index(rest, value)
			if i < 0 {
				break
			}
			rest, found = rest[i+copy(rest[i:], bytes.Repeat([]byte("*"), len(value))):], true
		}
	}
	return found
}

// HideSoFar is Hide for text that is still being written, and may end within a secret.
func (s Set) HideSoFar(text string) string {
	text = s.Hide(text)
	if n := s.Begun([]byte(text)); n >= minLength/2 {
		return text[:len(text)-n] + Mask
	}
	return text
}

// Begun returns how many bytes at the end of data could be the start of a secret.
func (s Set) Begun(data []byte) (n int) {
	for _, value := range s.forms() {
		for size := min(len(value)-1, len(data)); size > n; size-- {
			if string(data[len(data)-size:]) == value[:size] {
				n = size
			}
		}
	}
	return n
}
