package remoting

import (
	"maps"
	"slices"
)

func HandledCodes() []int { return slices.Collect(maps.Keys(handlers)) }
