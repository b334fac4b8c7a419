package process

import (
	"strings"

	"github.com/errand-run/errand/internal/util/caplog"
	"github.com/errand-run/errand/internal/util/secret"
)

const (
	// An agent's transcript has a line for each few characters that it says, so a secret there
	// takes up to transcriptSpread times its length. maxTranscriptMargin bounds what that costs.
	transcriptSpread    = 64
	maxTranscriptMargin = 1 << 20
)

// scannedLog reads a log, and finds the secrets in it.
type scannedLog struct {
	log     log
	scanner *secret.Scanner
	// transcript says that the log is a coding agent's transcript.
	transcript bool
	// finished says that the log will not grow.
	finished bool
}

// logPiece is a part of a log. It is either an excerpt, or a gap where bytes were dropped.
type logPiece struct {
	secret.Excerpt
	// next is the offset after the piece.
	next int64
	gap  bool
}

// read returns a piece that starts at from, and ends at about until or sooner. The piece is
// empty at the end of the log, and where all that is left may be the start of a secret.
func (l scannedLog) read(from, until int64) (logPiece, error) {
	margin := int64(l.scanner.Margin())
	scan := l.scanner.Scan
	if l.transcript {
		margin = max(margin, min(margin*transcriptSpread, maxTranscriptMargin))
		scan = func(w secret.Window) secret.Excerpt { return scanTranscript(l.scanner, w) }
	}
	until = min(until, from+caplog.ChunkSize)
	window, start, err := l.window(from, max(from-margin, 0), until+margin)
	if err != nil {
		return logPiece{next: from}, err
	}
	if start > from {
		return logPiece{next: start, gap: true}, nil
	}
	scanned := scan(window)
	first := int(from - start)
	end := scanned.EdgeAt(min(int(until-start), len(scanned.Text)))
	if end <= first {
		return logPiece{next: from}, nil
	}
	return logPiece{Excerpt: scanned.Slice(first, end), next: start + int64(end)}, nil
}

// window returns the bytes from start to stop, as far as no gap parts them from the offset from,
// and the offset of the first. If from lies in a gap, it returns only the offset after that gap.
func (l scannedLog) window(from, start, stop int64) (secret.Window, int64, error) {
	var window secret.Window
	var text strings.Builder
	for at := start; at < stop; {
		data, next, err := l.log.Read(at)
		if err != nil {
			return window, start, err
		}
		isGap := next-at != int64(len(data))
		if len(data) == 0 || isGap && at > from {
			window.Final = isGap || l.finished
			break
		}
		switch {
		case !isGap:
			text.Write(data[:min(int64(len(data)), stop-at)])
		case next > from:
			return window, next, nil
		default:
			text.Reset()
			window.AfterGap = true
			start = next
		}
		at = next
	}
	window.Text = text.String()
	return window, start, nil
}
