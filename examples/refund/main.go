// Refund is a worker for one Go graph, with an approval and a compensation.
// Its shop is pretend, and lives in memory. README.md shows how to run it.
package main

import "github.com/cairn/cairn/worker"

func main() {
	worker.Main(refundGraph(newPretendShop()))
}
