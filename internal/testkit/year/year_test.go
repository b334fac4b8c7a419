package year_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/testkit/year"
)

// ERRAND_TEST_FULL_YEAR=1 runs this at its real rates, which needs -timeout 0.
func TestRun_LeavesTheStateRootAtASteadySize(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		days, scaledRate, fullRate int
		measureOn                  []int
	}{
		{days: 30, scaledRate: 16, fullRate: 24 * 60, measureOn: []int{10, 20, 30}},
		{days: 365, scaledRate: 2, fullRate: 2000, measureOn: []int{30, 90, 180, 270, 365}},
	} {
		rate := c.scaledRate
		if os.Getenv("ERRAND_TEST_FULL_YEAR") == "1" {
			rate = c.fullRate
		}
		t.Run(fmt.Sprintf("%d days of %d tasks", c.days, rate), func(t *testing.T) {
			t.Parallel()
			sizes, err := year.Run(t.Context(), home.Root(t.TempDir()), c.days, rate, c.measureOn)
			if err != nil {
				t.Fatal(err)
			}
			wantSteady(t, sizes)
			last := sizes[len(sizes)-1]
			week, tasks := int64(7*rate), last["task_runs"]
			if tasks < week*9/10 || tasks > week || last[year.RunDirs] != tasks {
				t.Errorf("%d tasks and %d run directories are kept, and a week has %d", tasks, last[year.RunDirs], week)
			}
			if last["flow_runs"] == 0 || last["task_delivery_state"] == 0 {
				t.Errorf("the simulation made no flows or no notices: %v", last)
			}
		})
	}
}

func wantSteady(t *testing.T, sizes []year.Size) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(sizes[0])) {
		var series []int64
		for _, size := range sizes {
			series = append(series, size[name])
		}
		t.Logf("%-20s %v", name, series)
		most := ceiling(name, series[0])
		if slices.Max(series) > most {
			t.Errorf("%s grew past %d", name, most)
		}
	}
}

// ceiling allows for the mix of tasks, which differs a little from week to week.
func ceiling(name string, first int64) int64 {
	switch name {
	case year.WALBytes:
		return 8 << 20 // It is as long as the largest burst since it was last cut.
	case year.LedgerBytes, year.OtherBytes:
		return first + first/10 + 32<<10
	}
	return first + first/20 + 8
}
