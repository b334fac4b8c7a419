package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/errand-run/errand/internal/digest"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const (
	// agentColours is how many agents have a colour of their own. The others share one more.
	agentColours = 5
	columnHeight = 100.0
)

func (u *UI) usagePage(r *http.Request) (page, error) {
	draw := func(ctx context.Context) (parts, error) {
		report, err := u.Service.Usage(ctx, r.URL.Query().Get("zone"))
		return parts{"usage": usageReport(report)}, err
	}
	return page{
		title: "Usage", section: "Tasks", layout: usageLayout,
		feeds: []feed{{draw: draw, topics: on(ledger.TopicEvents), gap: time.Second}},
	}, nil
}

// measure is what a chart shows of a usage.
type measure struct {
	name   string
	amount func(task.Usage) float64
	// label must fit above a column on a phone.
	label func(task.Usage) string
}

var (
	tokensMeasure = measure{"Tokens", func(u task.Usage) float64 { return float64(u.Tokens()) }, shortTokens}
	costMeasure   = measure{"Cost", func(u task.Usage) float64 { return u.Cost }, shortCost}
)

// column is one day of a chart, with a block for each agent.
type column struct {
	day, label string
	blocks     []block
}

type block struct {
	colour    string
	y, height float64
}

func columnsOf(report digest.UsageReport, m measure) (columns []column) {
	most := 0.0
	for _, day := range report.Days {
		most = max(most, m.amount(day.Total))
	}
	for _, day := range report.Days {
		c := column{day: day.Start.Format("Mon"), label: when(day.ByAgent != nil, m.label(day.Total))}
		y := columnHeight
		for i, agent := range report.Agents {
			amount := m.amount(day.ByAgent[agent])
			if amount > 0 {
				height := columnHeight * amount / most
				y -= height
				c.blocks = append(c.blocks, block{agentColour(i), y, height})
			}
		}
		columns = append(columns, c)
	}
	return columns
}

func agentColour(rank int) string { return "agent-" + strconv.Itoa(min(rank, agentColours)) }

func agentName(id string) string { return cmp.Or(plain.Fit(id, 40), "no agent") }

func shortTokens(u task.Usage) string {
	amount, unit := float64(u.Tokens()), ""
	for _, larger := range []string{"k", "M", "B"} {
		if amount >= 999.5 {
			amount, unit = amount/1000, larger
		}
	}
	if amount < 9.95 {
		return strings.TrimSuffix(fmt.Sprintf("%.1f", amount), ".0") + unit
	}
	return fmt.Sprintf("%.0f", amount) + unit
}

// shortCost has a "+" if more was used at an unknown cost, and is "?" if no cost is known.
func shortCost(u task.Usage) string {
	more := when(u.CostUnknown, "+")
	switch {
	case u.Cost == 0:
		return "?"
	case u.Cost < 0.01:
		return "<1¢" + more
	case u.Cost < 0.995:
		return fmt.Sprintf("%.0f¢", 100*u.Cost) + more
	case u.Cost < 9.95:
		return fmt.Sprintf("$%.1f", u.Cost) + more
	}
	return fmt.Sprintf("$%.0f", u.Cost) + more
}

// fullCost never gives zero, since a record cannot always tell a free model from one with no price.
func fullCost(u task.Usage) string {
	amount := "$" + humanize.FormatFloat("#,###.##", u.Cost)
	if u.Cost < 0.01 {
		amount = fmt.Sprintf("$%.4f", max(u.Cost, 0.0001))
	}
	switch {
	case u.Cost == 0 && u.CostUnknown:
		return "unknown"
	case u.Cost == 0:
		return "none recorded"
	case u.CostUnknown:
		return amount + " or more"
	}
	return amount
}

// zoneOfDays names the time zone of a report's days.
func zoneOfDays(report digest.UsageReport) string {
	today := report.Days[len(report.Days)-1].Start
	if today.Location() == time.Local {
		return today.Format("MST")
	}
	return today.Location().String()
}
