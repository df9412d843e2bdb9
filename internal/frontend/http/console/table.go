package console

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/uringmq/uringmq/internal/base/choice"
	"github.com/uringmq/uringmq/internal/broker/errs"
)

const (
	defaultPageSize, maxPageSize = 50, 200
	maxOffset                    = 1 << 30
)

// A page is some of a list's rows.
type page[T any] struct {
	Rows []T `json:"rows"`
	// Offset is the first row's place among the Total that match.
	Offset int `json:"offset"`
	Total  int `json:"total"`
	// AgeMillis is how long ago the rows were true, and ExpiresMillis how long it is of no use to ask for them again.
	AgeMillis     int64 `json:"age_ms"`
	ExpiresMillis int64 `json:"expires_ms"`
}

// A window is the rows that a request wants.
type window struct{ offset, limit int }

func (q *query) window() (window, error) {
	offset, offsetErr := q.number("offset", 0, 0, maxOffset)
	limit, limitErr := q.number("limit", defaultPageSize, 1, maxPageSize)
	return window{int(offset), int(limit)}, cmp.Or(offsetErr, limitErr)
}

// pageOf shows the window of a list that is at hand.
func pageOf[T, Row any](q *query, all []T, show func(*T) Row) (page[Row], error) {
	w, err := q.window()
	if err != nil {
		return page[Row]{}, err
	}
	p := page[Row]{Rows: []Row{}, Offset: w.offset, Total: len(all)}
	for i := w.offset; i < min(w.offset+w.limit, len(all)); i++ {
		p.Rows = append(p.Rows, show(&all[i]))
	}
	return p, nil
}

// columns has a comparison for each name by which a table can be sorted.
type columns[T any] map[string]func(a, b *T) int

func by[T any, Key cmp.Ordered](key func(*T) Key) func(a, b *T) int {
	return func(a, b *T) int { return cmp.Compare(key(a), key(b)) }
}

// A table sorts, filters and pages rows that never change. It sorts them once for each order that is asked for.
type table[T any] struct {
	rows    []T
	columns columns[T]
	period
	// texts has, for each row, what a filter is looked for in.
	texts func() []string

	mu sync.Mutex
	// orders has the rows' indices.
	orders map[string][]int32
}

func newTable[T any](rows []T, c columns[T], textOf func(*T) string, p period) *table[T] {
	return &table[T]{rows: rows, columns: c, period: p, orders: map[string][]int32{}, texts: sync.OnceValue(func() []string {
		texts := make([]string, len(rows))
		for i := range rows {
			texts[i] = strings.ToLower(textOf(&rows[i]))
		}
		return texts
	})}
}

// order takes a column's name, with "-" before it for the largest first. Equal rows, and all without a name, stay as they are.
func (t *table[T]) order(sortBy string) ([]int32, error) {
	name, descending := strings.CutPrefix(sortBy, "-")
	compare := t.columns[name]
	if compare == nil && sortBy != "" {
		return nil, errs.Invalid.Errorf("sort is %.20q: give %s", sortBy, choice.List(slices.Sorted(maps.Keys(t.columns))...))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if order, ok := t.orders[sortBy]; ok {
		return order, nil
	}
	order, sign := make([]int32, len(t.rows)), 1
	for i := range order {
		order[i] = int32(i)
	}
	if descending {
		sign = -1
	}
	if compare != nil {
		slices.SortFunc(order, func(a, b int32) int { return cmp.Or(sign*compare(&t.rows[a], &t.rows[b]), cmp.Compare(a, b)) })
	}
	t.orders[sortBy] = order
	return order, nil
}

// page returns the window of the rows that keep selects, and whose text has the query's filter in any case.
func (t *table[T]) page(q *query, keep func(*T) bool) (page[T], error) {
	w, windowErr := q.window()
	order, orderErr := t.order(q.params.Get("sort"))
	if err := cmp.Or(windowErr, orderErr); err != nil {
		return page[T]{}, err
	}
	var texts []string
	filter := strings.ToLower(strings.TrimSpace(q.params.Get("filter")))
	if filter != "" {
		texts = t.texts()
	}
	p := page[T]{Rows: []T{}, Offset: w.offset, AgeMillis: time.Since(t.taken).Milliseconds(), ExpiresMillis: max(time.Until(t.expires).Milliseconds(), 0)}
	for _, i := range order {
		if !keep(&t.rows[i]) || filter != "" && !strings.Contains(texts[i], filter) {
			continue
		}
		if p.Total >= w.offset && len(p.Rows) < w.limit {
			p.Rows = append(p.Rows, t.rows[i])
		}
		p.Total++
	}
	return p, nil
}
