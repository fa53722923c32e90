namespace Custody;

/// <summary>A record or letter that says what it holds. A transaction is refused unless what its members hold adds up.</summary>
public interface IHoldings
{
    /// <summary>Adds everything that the value holds, such as 250 of "gold" and 1 of "item/7f3a".</summary>
    void Assets(Tally tally);
}

/// <summary>The sum of what a value holds.</summary>
public sealed class Tally
{
    private readonly Assets amounts = [];

    private Tally()
    {
    }

    /// <summary>Adds an amount of an asset.</summary>
    public void Add(string asset, long amount) => amounts[Json.Name(asset)] = checked(amounts.GetValueOrDefault(asset) + amount);

    internal static Assets? Of(object? value)
    {
        if (value is not IHoldings holdings) return null;
        var tally = new Tally();
        holdings.Assets(tally);
        return tally.amounts;
    }
}
