package flowfile

import (
	"slices"
	"strconv"
	"strings"
)

// maxItem bounds an element of the key "each".
const maxItem = 4 << 10

func (f *File) checkEach(s *StepSpec) error {
	_, isGiven := f.lines[s.ID]["each"]
	switch {
	case len(s.Each) == 0 && (isGiven || s.Each != nil):
		return f.Errorf(*s, "each", "each is empty; list what the step is to run for, or remove it")
	case len(s.Each) > MaxSteps:
		return f.tooManySteps(*s)
	}
	for i, item := range s.Each {
		switch {
		case strings.TrimSpace(string(item)) == "":
			return f.Errorf(*s, "each", "item %d of each is empty; remove it", i+1)
		case len(item) > maxItem || strings.ContainsRune(string(item), 0):
			return f.Errorf(*s, "each", "item %d of each must be at most 4 KiB, with no NUL byte", i+1)
		case slices.Contains(s.Each[:i], item):
			return f.Errorf(*s, "each", "item %d of each repeats an earlier one; remove it", i+1)
		}
	}
	return nil
}

func (f *File) tooManySteps(s StepSpec) error {
	return f.Errorf(s, "each", "a flow can have at most %d steps, and each item of each is one", MaxSteps)
}

// fanOut replaces each step that has the key "each" by a step for each item. A step that needed it
// then needs them all.
func (f *File) fanOut() error {
	var steps []StepSpec
	parts := map[string][]string{}
	byVariable := map[string]string{}
	for _, s := range f.Steps {
		byVariable[ResultVariable(s.ID)] = s.ID
	}
	for _, s := range f.Steps {
		if s.Each == nil {
			steps = append(steps, s)
		}
		parts[s.ID] = partIDs(s)
		for i, id := range parts[s.ID] {
			other := byVariable[ResultVariable(id)]
			switch {
			case !validID(id):
				return f.Errorf(s, "id", "with each, the id must leave room for a number; shorten it")
			case other != "":
				return f.Errorf(s, "each", "each makes the step %s, which is too like the step %s; rename one",
					id, other)
			}
			byVariable[ResultVariable(id)], f.lines[id] = id, f.lines[s.ID]
			part := s
			part.ID, part.Item, part.Each = id, string(s.Each[i]), nil
			steps = append(steps, part)
		}
		if len(steps) > MaxSteps {
			return f.tooManySteps(s)
		}
	}
	for i, s := range steps {
		var needs []string
		for _, id := range s.Needs {
			if parts[id] == nil {
				needs = append(needs, id)
			}
			needs = append(needs, parts[id]...)
		}
		steps[i].Needs = unique(needs)
	}
	f.Steps = steps
	return nil
}

// partIDs names a step's parts after their items, as in "build-linux". If any item makes no id of
// its own, it numbers them all instead.
func partIDs(s StepSpec) []string {
	var named, numbered, variables []string
	for i, item := range s.Each {
		id := s.ID + "-" + string(item)
		named, numbered = append(named, id), append(numbered, s.ID+"-"+strconv.Itoa(i+1))
		if validID(id) {
			variables = append(variables, ResultVariable(id))
		}
	}
	if len(unique(variables)) == len(named) {
		return named
	}
	return numbered
}

// unique returns the first of each value, in their order.
func unique(values []string) (first []string) {
	seen := map[string]bool{}
	for _, value := range values {
		if !seen[value] {
			seen[value], first = true, append(first, value)
		}
	}
	return first
}
