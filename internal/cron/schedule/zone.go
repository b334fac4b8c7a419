package schedule

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // For machines that have no zone files.

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

const maxZone = 128

var zones sync.Map // name to *time.Location

var (
	// fixedOffset matches +02:00, -0530 and +2.
	fixedOffset = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^([+-])(0?\d|1[0-4])(?::?([0-5]\d))?$`)
	})
	// signedUTC matches UTC+2, which is east of Greenwich to most people and west of it to POSIX.
	signedUTC = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)^(?:UTC|GMT)([+-])(\d\d?(?::\d\d)?)$`)
	})
	// posixRule matches the TZ values that name no file, such as JST-9 and CET-1CEST,M3.5.0,M10.5.0/3.
	posixRule = sync.OnceValue(func() *regexp.Regexp {
		const (
			name   = `(?:[A-Za-z]{3,6}|<[A-Za-z0-9+-]{3,6}>)`
			offset = `[+-]?(?:[01]?\d|2[0-4])(?::[0-5]\d){0,2}`
			day    = `(?:M(?:[1-9]|1[0-2])\.[1-5]\.[0-6]|J?(?:[1-9]\d?|[12]\d\d|3[0-5]\d|36[0-5]))`
			change = `,` + day + `(?:/[+-]?\d\d?(?::[0-5]\d){0,2})?`
		)
		return regexp.MustCompile(`^` + name + offset + `(?:` + name + `(?:` + offset + `)?` + change + change + `)?$`)
	})
)

// Zone returns the zone with an IANA name in any letter case, with an offset such as +02:00, or with
// a POSIX rule. No name means this process's zone. The zone's String is its usual spelling.
func Zone(name string) (*time.Location, error) {
	name = strings.TrimSpace(name)
	if name == "" {
		return time.Local, nil
	}
	cached, ok := zones.Load(name)
	if ok {
		return cached.(*time.Location), nil
	}
	zone, err := loadZone(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}

func loadZone(name string) (*time.Location, error) {
	unknown := fmt.Errorf("there is no time zone named %.60q; use an IANA name, such as Europe/Berlin or UTC, "+
		"or an offset, such as +02:00", name)
	if len(name) > maxZone {
		return nil, unknown
	}
	words := strings.Fields(strings.ReplaceAll(name, "_", " "))
	titled := strings.ReplaceAll(cases.Title(language.Und).String(strings.Join(words, " ")), " ", "_")
	area, place, _ := strings.Cut(titled, "/")
	for _, spelling := range []string{
		name, strings.ToUpper(name), titled,
		strings.ToUpper(area) + "/" + place, // US/Pacific
		area + "/" + strings.ToUpper(place), // Etc/UTC
	} {
		if zone, err := time.LoadLocation(spelling); err == nil {
			return zone, nil
		}
	}
	parts := signedUTC().FindStringSubmatch(name)
	if parts != nil {
		return nil, fmt.Errorf("the time zone %q is ahead of UTC to some programs and behind it to others; "+
			"write only the offset, as in %s, where + is ahead, or an IANA name", name, parts[1]+parts[2])
	}
	fixed := fixedOffset().FindStringSubmatch(name)
	if fixed != nil {
		sign, hours, minutes := fixed[1], fixed[2], fixed[3]
		offset, err := time.ParseDuration(sign + hours + "h0" + minutes + "m")
		return time.FixedZone(fmt.Sprintf("%s%02s:%02s", sign, hours, minutes), int(offset.Seconds())), err
	}
	if posixRule().MatchString(name) {
		return time.LoadLocationFromTZData(name, zoneFileOf(name))
	}
	return nil, unknown
}

// zoneFileOf returns a zone file (RFC 8536) that has no history, and so always follows its rule.
// Go reads POSIX rules only from such files.
func zoneFileOf(rule string) []byte {
	block := append([]byte("TZif2"), make([]byte, 15)...)
	// The counts of the file's tables, of which it must have one type of time and one byte of names.
	for _, count := range []uint32{0, 0, 0, 0, 1, 1} {
		block = binary.BigEndian.AppendUint32(block, count)
	}
	block = append(block, make([]byte, 6+1)...)
	return append(bytes.Repeat(block, 2), "\n"+rule+"\n"...)
}

// LocalZone returns a name that Zone takes for the zone of this process: that of TZ, or else the
// machine's. A job stores it, so that another shell, node or journey does not move its times.
func LocalZone() (string, error) {
	value, isSet := os.LookupEnv("TZ")
	value = strings.TrimPrefix(strings.TrimSpace(value), ":")
	parts := signedUTC().FindStringSubmatch(value)
	switch {
	case !isSet:
		return zoneOfFile("/etc/localtime"), nil
	case value == "":
		return "UTC", nil
	case filepath.IsAbs(value):
		return zoneOfFile(value), nil
	case parts != nil && parts[1] == "+": // In TZ the sign is POSIX's, as date(1) shows.
		value = "-" + parts[2]
	case parts != nil:
		value = "+" + parts[2]
	}
	zone, err := Zone(value)
	if err != nil {
		return "", fmt.Errorf("the variable TZ cannot be used: %w", err)
	}
	return zone.String(), nil
}

// zoneOfFile names the zone in a zone file: by where the file links to, or else by the rule at its
// end. A missing file means UTC, as it does to the C library.
func zoneOfFile(path string) string {
	link, _ := os.Readlink(path)
	target, _ := filepath.EvalSymlinks(path)
	for _, known := range []string{link, target} {
		_, name, found := strings.Cut(known, "/zoneinfo/")
		name = strings.TrimPrefix(name, "posix/")
		if _, err := time.LoadLocation(name); found && err == nil {
			return name
		}
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return "UTC"
	}
	data, _ := os.ReadFile(path) // A file that cannot be read has no rule.
	data = bytes.TrimSpace(data)
	rule := string(data[bytes.LastIndexByte(data, '\n')+1:])
	if rule == "UTC0" || !posixRule().MatchString(rule) {
		return "UTC"
	}
	return rule
}
