package flow

import (
	"context"
	"math/big"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// stepOrder knows which steps come before which: those that a step needs, those that they need, and so on.
type stepOrder struct {
	position map[string]int
	// earlier has, for each step, a bit at the position of each step before it.
	earlier map[string]*big.Int
}

func orderOf(ctx context.Context, r ledger.Reader, id task.FlowID) (stepOrder, error) {
	steps, err := stepsOf(ctx, r, id)
	order := stepOrder{position: map[string]int{}, earlier: map[string]*big.Int{}}
	for position, step := range steps {
		earlier := new(big.Int)
		for _, need := range step.Needs {
			if itsEarlier, ok := order.earlier[need]; ok {
				earlier.Or(earlier, itsEarlier).SetBit(earlier, order.position[need], 1)
			}
		}
		order.position[step.ID], order.earlier[step.ID] = position, earlier
	}
	return order, err
}

// before reports whether step a comes before step b.
func (o stepOrder) before(a, b string) bool {
	earlier, ok := o.earlier[b]
	return ok && earlier.Bit(o.position[a]) == 1
}
