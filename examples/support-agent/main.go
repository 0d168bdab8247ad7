// Command support-agent is a worker whose agent answers support tickets. See README.md.
package main

import (
	"os"

	"github.com/cairn/cairn/model"
	"github.com/cairn/cairn/worker"
)

func main() {
	provider := model.Provider{
		API: model.API(os.Getenv("MODEL_API")), Model: os.Getenv("MODEL_NAME"),
		URL: os.Getenv("MODEL_URL"), Key: os.Getenv("MODEL_KEY"),
	}
	worker.Main(support(provider, newShop()))
}
