package hub

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// maxPostWait bounds how long a reply waits for a post to which the chat service is slow to answer.
const maxPostWait = 5 * time.Second

// openPosts are the notices that an account is posting, and has yet to record. A chat service can show
// a message, and deliver a reply to it, before it has told errand that message's id.
type openPosts struct {
	mu sync.Mutex
	// accounts has the section of each post's account, by a channel that is closed at the post's end.
	accounts map[chan struct{}]string
}

// begin notes a post, until the function that it returns is called.
func (p *openPosts) begin(account string) (end func()) {
	ended := make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.accounts == nil {
		p.accounts = map[chan struct{}]string{}
	}
	p.accounts[ended] = account
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.accounts, ended)
		close(ended)
	}
}

// await returns once the posts that an account has open now have ended.
func (p *openPosts) await(ctx context.Context, account string) {
	ctx, cancel := context.WithTimeout(ctx, maxPostWait)
	defer cancel()
	p.mu.Lock()
	open := slices.DeleteFunc(slices.Collect(maps.Keys(p.accounts)), func(ended chan struct{}) bool {
		return p.accounts[ended] != account
	})
	p.mu.Unlock()
	for _, ended := range open {
		select {
		case <-ended:
		case <-ctx.Done():
		}
	}
}
