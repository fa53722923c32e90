// A character logs in to one scene server, banks a sword, and moves to another server, where she logs out.
// Start custody serve, run the export line that it prints, and then: dotnet run --project clients/csharp/example
using Custody;
using Example;

var id = Guid.NewGuid().ToString(); // a new character for each run
await using var forest = await SceneServer.StartAsync("forest");
await using var harbour = await SceneServer.StartAsync("harbour");

var inForest = await forest.LoginAsync(id);
forest.Tick(inForest, step: 2.5f);
await forest.BankAsync(inForest, "sword");

// The forest saves and hands her over before this login ends.
var inHarbour = await harbour.LoginAsync(id);
try
{
    await forest.BankAsync(inForest, "shield"); // a late packet reaches the old server
}
catch (CustodyException error) when (error.Code is ErrorCode.HandedOff or ErrorCode.Lost)
{
    Console.WriteLine($"forest: the late move is refused ({error.Code})");
}
await harbour.LogoutAsync(inHarbour);
