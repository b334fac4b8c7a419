package shim

import (
	"cmp"
	"io"
	"time"
)

// sameMoment is how close two writes to different pipes can be with their order unknown.
const sameMoment = 100 * time.Millisecond

// capture takes in what one command prints. Its two streams share a pipe, which keeps them in
// the order written, unless the task's reader wants them apart.
type capture struct {
	stdout, stderr         *pump
	lastOutput, lastErrors lastLine
}

func (s *shim) newCapture(stdout writerFunc) (c *capture, err error) {
	c = &capture{}
	progress := func() string { return c.lastLine(false) }
	c.stdout, err = newPump(io.MultiWriter(&c.lastOutput, s.pacedWriter(stdout, progress)))
	c.stdout.bulk = !s.backpressure.noReader.Load()
	c.stderr = c.stdout
	if err == nil && s.backpressure.separateStreams {
		c.stderr, err = newPump(io.MultiWriter(&c.lastErrors, s.pacedWriter(s.output.WriteStderr, progress)))
	}
	return c, err
}

func (c *capture) start() {
	c.stdout.start()
	if c.stderr != c.stdout {
		c.stderr.start()
	}
}

func (c *capture) finish() {
	c.stdout.finish()
	if c.stderr != c.stdout {
		c.stderr.finish()
	}
}

// writtenAt returns when the command last printed anything.
func (c *capture) writtenAt() time.Time {
	output, errors := c.lastOutput.writtenAt(), c.lastErrors.writtenAt()
	if errors.After(output) {
		return errors
	}
	return output
}

// lastLine returns the last line of the stream that was written to last. If that is not known,
// it is that of standard error for a failure, and else that of standard output.
func (c *capture) lastLine(failed bool) string {
	preferred, other := &c.lastOutput, &c.lastErrors
	if failed {
		preferred, other = other, preferred
	}
	if other.writtenAt().Sub(preferred.writtenAt()) > sameMoment {
		preferred, other = other, preferred
	}
	return cmp.Or(preferred.String(), other.String())
}
