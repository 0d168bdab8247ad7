// Command support-agent is a worker whose agent chats with customers. See README.md.
package main

import (
	"net/http/httptest"
	"os"

	"github.com/cairn/cairn/model"
	"github.com/cairn/cairn/worker"
)

func main() {
	provider := model.Provider{
		API: model.API(os.Getenv("MODEL_API")), Model: os.Getenv("MODEL_NAME"),
		URL: os.Getenv("MODEL_URL"), Key: os.Getenv("MODEL_KEY"),
	}
	shop := newShop()
	server := httptest.NewServer(shop.mcpHandler()) // on a free loopback port
	defer server.Close()
	worker.Main(support(provider, shop, server.URL))
}
